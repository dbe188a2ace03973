<!DOCTYPE qgis PUBLIC "http://mrcc.com/qgis.dtd" "SYSTEM">
<qgis version="3.28.0" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="{{ field }}">
    <categories>
      {% for name in colours %}
      <category value="{{ name }}" label="{{ name | words }}" symbol="{{ loop.index0 }}" render="true"/>
      {% endfor %}
      <category value="" label="no answer" symbol="{{ colours | length }}" render="true"/>
    </categories>
    <symbols>
      {% for colour in colours.values() | list + [no_answer] %}
      <symbol type="line" name="{{ loop.index0 }}" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="{{ colour }}"/>
            <Option type="QString" name="line_width" value="{{ 0.15 if loop.last else 0.7 }}"/>
            <Option type="QString" name="line_width_unit" value="MM"/>
            <Option type="QString" name="capstyle" value="round"/>
          </Option>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
  <layerGeometryType>1</layerGeometryType>
</qgis>
